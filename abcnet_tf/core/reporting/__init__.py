"""The report page, the plot style and statistical uncertainties."""
