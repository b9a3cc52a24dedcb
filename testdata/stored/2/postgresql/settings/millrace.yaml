table_mode: ['app.soft=soft-delete', 'app.appended=append-only']
exclude_columns: [app.orders.card]
