# A Databricks Asset Bundle with two jobs on one study: weekly, and when genotype files arrive.
# A Databricks job takes a schedule or a trigger, not both. This file has never been run on Databricks.
# Build the wheel (pip wheel --no-deps -w dist .), set the variables, then: databricks bundle deploy
bundle:
  name: ceara

variables:
  study: {default: /Volumes/breeding/cassava/inputs/study.yaml}
  arrivals: {default: /Volumes/breeding/cassava/inputs/genotypes/}
  lake: {default: breeding.cassava}
  cluster:
    description: The id of a cluster with Spark 3.5 or 4.1.

resources:
  jobs:
    ceara_weekly:
      name: Ceara, weekly
      max_concurrent_runs: 1
      schedule: {quartz_cron_expression: "0 0 2 ? * MON", timezone_id: UTC}
      tasks: &run_the_study
        - task_key: run
          existing_cluster_id: ${var.cluster}
          libraries: [{whl: dist/*.whl}]
          python_wheel_task:
            package_name: ceara
            entry_point: ceara-submit
            parameters: ["${var.study}", "--lake", "${var.lake}"]
    ceara_on_arrival:
      name: Ceara, when genotypes arrive
      max_concurrent_runs: 1
      queue: {enabled: true}
      trigger:
        file_arrival:
          url: ${var.arrivals}
          wait_after_last_change_seconds: 900  # A batch is many files: let them all land.
      tasks: *run_the_study
