# PIPELINE DEFINITION
# Name: shardline-train
# Description: Train a model on the shards.
# Inputs:
#    params: dict [Default: {}]
#    pipeline: str
#    root: str [Default: '']
#    run_id: str
#    settings: dict [Default: {}]
#    transform: system.Dataset
#    transform_uri: str [Default: '']
# Outputs:
#    metrics: system.Metrics
#    model: system.Model
#    report: system.HTML
#    uri: str
components:
  comp-shardline-train:
    executorLabel: exec-shardline-train
    inputDefinitions:
      artifacts:
        transform:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          description: The output of transform.
          isOptional: true
      parameters:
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
    exec-shardline-train:
      container:
        args:
        - train
        - --kfp
        - '{{$}}'
        command:
        - shardline
        - step
        image: localhost/shardline-tensorflow:0.2.0
pipelineInfo:
  name: shardline-train
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: shardline-train
        model:
          artifactSelectors:
          - outputArtifactKey: model
            producerSubtask: shardline-train
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: shardline-train
      parameters:
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: shardline-train
    tasks:
      shardline-train:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-shardline-train
        inputs:
          artifacts:
            transform:
              componentInputArtifact: transform
          parameters:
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
            transform_uri:
              componentInputParameter: transform_uri
        taskInfo:
          name: shardline-train
  inputDefinitions:
    artifacts:
      transform:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        description: The output of transform.
        isOptional: true
    parameters:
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
