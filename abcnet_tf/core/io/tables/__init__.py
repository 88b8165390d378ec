"""ROOT trees and Parquet files as tables of named columns, which are read in blocks of rows."""
