transform_file: shape.js
transform_function: shape
transform_tables: [app.people, app.staff, app.notes, app.soft]
table_mode: ['app.soft=soft-delete']
