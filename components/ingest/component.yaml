# PIPELINE DEFINITION
# Name: shardline-ingest
# Description: Read, type and split the source into Parquet.
# Inputs:
#    data: system.Dataset
#    params: dict [Default: {}]
#    pipeline: str
#    root: str [Default: '']
#    run_id: str
#    settings: dict [Default: {}]
#    source: str [Default: '']
# Outputs:
#    dataset: system.Dataset
#    metrics: system.Metrics
#    report: system.HTML
#    uri: str
components:
  comp-shardline-ingest:
    executorLabel: exec-shardline-ingest
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          description: 'In place of `source`: another task''s output.'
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
        source:
          defaultValue: ''
          description: In place of the file's `source.uri`.
          isOptional: true
          parameterType: STRING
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
    exec-shardline-ingest:
      container:
        args:
        - ingest
        - --kfp
        - '{{$}}'
        command:
        - shardline
        - step
        image: localhost/shardline-data:0.2.0
pipelineInfo:
  name: shardline-ingest
root:
  dag:
    outputs:
      artifacts:
        dataset:
          artifactSelectors:
          - outputArtifactKey: dataset
            producerSubtask: shardline-ingest
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: shardline-ingest
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: shardline-ingest
      parameters:
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: shardline-ingest
    tasks:
      shardline-ingest:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-shardline-ingest
        inputs:
          artifacts:
            data:
              componentInputArtifact: data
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
            source:
              componentInputParameter: source
        taskInfo:
          name: shardline-ingest
  inputDefinitions:
    artifacts:
      data:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        description: 'In place of `source`: another task''s output.'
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
      source:
        defaultValue: ''
        description: In place of the file's `source.uri`.
        isOptional: true
        parameterType: STRING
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
