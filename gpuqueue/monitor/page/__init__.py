"""The dashboard's page, which runs on the scheduler, and the report, which is a saved copy of it."""
