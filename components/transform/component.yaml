# PIPELINE DEFINITION
# Name: shardline-transform
# Description: Fit features on the train split, and write all splits as shuffled shards.
# Inputs:
#    ingest: system.Dataset
#    ingest_uri: str [Default: '']
#    params: dict [Default: {}]
#    pipeline: str
#    root: str [Default: '']
#    run_id: str
#    settings: dict [Default: {}]
# Outputs:
#    dataset: system.Dataset
#    metrics: system.Metrics
#    report: system.HTML
#    uri: str
components:
  comp-shardline-transform:
    executorLabel: exec-shardline-transform
    inputDefinitions:
      artifacts:
        ingest:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          description: The output of ingest or of join, or any folder of Parquet.
          isOptional: true
      parameters:
        ingest_uri:
          defaultValue: ''
          description: 'In place of `ingest`: its URI, from which KFP copies nothing.'
          isOptional: true
          parameterType: STRING
        params:
          defaultValue: {}
          description: Values for the file's parameters.
          isOptional: true
          parameterType: STRUCT
        pipeline:
          description: 'The pipeline file: its text, in YAML or JSON, or its URI.'
          parameterType: STRING
        root:
          defaultValue: ''
          description: A folder in an object store for the step's files. Required
            unless the file has one.
          isOptional: true
          parameterType: STRING
        run_id:
          description: Pass `dsl.PIPELINE_JOB_ID_PLACEHOLDER`. It keeps KFP's cache
            from serving stale data.
          parameterType: STRING
        settings:
          defaultValue: {}
          description: Settings to replace, by dotted key.
          isOptional: true
          parameterType: STRUCT
    outputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
      parameters:
        uri:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-shardline-transform:
      container:
        args:
        - transform
        - --kfp
        - '{{$}}'
        command:
        - shardline
        - step
        image: localhost/shardline-data:0.2.0
pipelineInfo:
  name: shardline-transform
root:
  dag:
    outputs:
      artifacts:
        dataset:
          artifactSelectors:
          - outputArtifactKey: dataset
            producerSubtask: shardline-transform
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: shardline-transform
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: shardline-transform
      parameters:
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: shardline-transform
    tasks:
      shardline-transform:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-shardline-transform
        inputs:
          artifacts:
            ingest:
              componentInputArtifact: ingest
          parameters:
            ingest_uri:
              componentInputParameter: ingest_uri
            params:
              componentInputParameter: params
            pipeline:
              componentInputParameter: pipeline
            root:
              componentInputParameter: root
            run_id:
              componentInputParameter: run_id
            settings:
              componentInputParameter: settings
        taskInfo:
          name: shardline-transform
  inputDefinitions:
    artifacts:
      ingest:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        description: The output of ingest or of join, or any folder of Parquet.
        isOptional: true
    parameters:
      ingest_uri:
        defaultValue: ''
        description: 'In place of `ingest`: its URI, from which KFP copies nothing.'
        isOptional: true
        parameterType: STRING
      params:
        defaultValue: {}
        description: Values for the file's parameters.
        isOptional: true
        parameterType: STRUCT
      pipeline:
        description: 'The pipeline file: its text, in YAML or JSON, or its URI.'
        parameterType: STRING
      root:
        defaultValue: ''
        description: A folder in an object store for the step's files. Required unless
          the file has one.
        isOptional: true
        parameterType: STRING
      run_id:
        description: Pass `dsl.PIPELINE_JOB_ID_PLACEHOLDER`. It keeps KFP's cache
          from serving stale data.
        parameterType: STRING
      settings:
        defaultValue: {}
        description: Settings to replace, by dotted key.
        isOptional: true
        parameterType: STRUCT
  outputDefinitions:
    artifacts:
      dataset:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
      metrics:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
      report:
        artifactType:
          schemaTitle: system.HTML
          schemaVersion: 0.0.1
    parameters:
      uri:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
