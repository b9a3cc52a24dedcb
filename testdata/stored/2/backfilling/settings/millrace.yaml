table_mode: ['app.soft=soft-delete', 'app.appended=append-only']
transform_file: shape.js
transform_function: shape
transform_tables: [app.shaped]
