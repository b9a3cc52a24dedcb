exclude_columns: [app.users.ssn]
hash_columns: [app.users.email]
hash_key: sixteen characters or more
logical_key: ['app.visits(day, number)']
