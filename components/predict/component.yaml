# PIPELINE DEFINITION
# Name: shardline-predict
# Description: Score a source with the exported model.
# Inputs:
#    export: system.Model
#    export_uri: str [Default: '']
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
  comp-shardline-predict:
    executorLabel: exec-shardline-predict
    inputDefinitions:
      artifacts:
        export:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          description: The output of export.
          isOptional: true
      parameters:
        export_uri:
          defaultValue: ''
          description: 'In place of `export`: its URI, from which KFP copies nothing.'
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
    exec-shardline-predict:
      container:
        args:
        - predict
        - --kfp
        - '{{$}}'
        command:
        - shardline
        - step
        image: localhost/shardline-tensorflow:0.2.0
pipelineInfo:
  name: shardline-predict
root:
  dag:
    outputs:
      artifacts:
        dataset:
          artifactSelectors:
          - outputArtifactKey: dataset
            producerSubtask: shardline-predict
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: shardline-predict
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: shardline-predict
      parameters:
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: shardline-predict
    tasks:
      shardline-predict:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-shardline-predict
        inputs:
          artifacts:
            export:
              componentInputArtifact: export
          parameters:
            export_uri:
              componentInputParameter: export_uri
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
          name: shardline-predict
  inputDefinitions:
    artifacts:
      export:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        description: The output of export.
        isOptional: true
    parameters:
      export_uri:
        defaultValue: ''
        description: 'In place of `export`: its URI, from which KFP copies nothing.'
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
