site_name: abcnet-tf
strict: true
use_directory_urls: false
theme: readthedocs
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            # A layer's Returns section describes its call, and has shapes in place of a type.
            docstring_options: {returns_multiple_items: false, returns_named_value: false, warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_", "!^(build|call|compute_mask|compute_output_shape|compute_output_spec|get_config|from_config)$"]
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
