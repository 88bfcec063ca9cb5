# PIPELINE DEFINITION
# Name: shardline-export
# Description: Join the features to the model, and prove that each format matches the trainer.
# Inputs:
#    ingest: system.Dataset
#    ingest_uri: str [Default: '']
#    params: dict [Default: {}]
#    pipeline: str
#    root: str [Default: '']
#    run_id: str
#    settings: dict [Default: {}]
#    train: system.Model
#    train_uri: str [Default: '']
#    transform: system.Dataset
#    transform_uri: str [Default: '']
# Outputs:
#    metrics: system.Metrics
#    model: system.Model
#    report: system.HTML
#    uri: str
components:
  comp-shardline-export:
    executorLabel: exec-shardline-export
    inputDefinitions:
      artifacts:
        ingest:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          description: The output of ingest or of join, or any folder of Parquet.
          isOptional: true
        train:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          description: The output of train.
          isOptional: true
        transform:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          description: The output of transform.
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
        train_uri:
          defaultValue: ''
          description: 'In place of `train`: its URI, from which KFP copies nothing.'
          isOptional: true
          parameterType: STRING
        transform_uri:
          defaultValue: ''
          description: 'In place of `transform`: its URI, from which KFP copies nothing.'
          isOptional: true
          parameterType: STRING
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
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
    exec-shardline-export:
      container:
        args:
        - export
        - --kfp
        - '{{$}}'
        command:
        - shardline
        - step
        image: localhost/shardline-tensorflow:0.2.0
pipelineInfo:
  name: shardline-export
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: shardline-export
        model:
          artifactSelectors:
          - outputArtifactKey: model
            producerSubtask: shardline-export
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: shardline-export
      parameters:
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: shardline-export
    tasks:
      shardline-export:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-shardline-export
        inputs:
          artifacts:
            ingest:
              componentInputArtifact: ingest
            train:
              componentInputArtifact: train
            transform:
              componentInputArtifact: transform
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
            train_uri:
              componentInputParameter: train_uri
            transform_uri:
              componentInputParameter: transform_uri
        taskInfo:
          name: shardline-export
  inputDefinitions:
    artifacts:
      ingest:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        description: The output of ingest or of join, or any folder of Parquet.
        isOptional: true
      train:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        description: The output of train.
        isOptional: true
      transform:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        description: The output of transform.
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
      train_uri:
        defaultValue: ''
        description: 'In place of `train`: its URI, from which KFP copies nothing.'
        isOptional: true
        parameterType: STRING
      transform_uri:
        defaultValue: ''
        description: 'In place of `transform`: its URI, from which KFP copies nothing.'
        isOptional: true
        parameterType: STRING
  outputDefinitions:
    artifacts:
      metrics:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
      model:
        artifactType:
          schemaTitle: system.Model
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
