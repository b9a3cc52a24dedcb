only: merge
table_mode: ['shop.soft=soft-delete']
