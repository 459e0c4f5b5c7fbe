"""What a saved model of each class holds.

In each table the key is what the file stores, and `Field.attribute` is the Python name. After a
rename, change only the attribute. A change to the keys of a released format needs a new
`FORMAT_VERSION` and a migration.
"""
