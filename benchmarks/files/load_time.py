report_load_time = None
