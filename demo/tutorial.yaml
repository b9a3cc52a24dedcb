# The settings of docs/guides/bigquery.md, with the project and the bucket of the local stand-ins.
include: ['shop.*']
project: local-project
bucket: gs://local-bucket
prefix: integration/tutorial
topic: my_integration_notifs
subscription: my_integration_notifs_sub
warehouse: bigquery
staging_dataset: My_integration_dataset_log
replica_dataset: My_integration_dataset_final
dlq: dlq
