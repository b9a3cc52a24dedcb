table_mode: ['app.soft*=soft-delete', 'app.appended*=append-only', 'app.staged=staging-only']
