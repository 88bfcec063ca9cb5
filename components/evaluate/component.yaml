# PIPELINE DEFINITION
# Name: shardline-evaluate
# Description: Score the exported model on raw test rows, beside a constant baseline and the published model.
# Inputs:
#    export: system.Model
#    export_uri: str [Default: '']
#    ingest: system.Dataset
#    ingest_uri: str [Default: '']
#    params: dict [Default: {}]
#    pipeline: str
#    root: str [Default: '']
#    run_id: str
#    settings: dict [Default: {}]
# Outputs:
#    metrics: system.Metrics
#    report: system.HTML
#    uri: str
#    verdict: str
components:
  comp-shardline-evaluate:
    executorLabel: exec-shardline-evaluate
    inputDefinitions:
      artifacts:
        export:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          description: The output of export.
          isOptional: true
        ingest:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          description: The output of ingest or of join, or any folder of Parquet.
          isOptional: true
      parameters:
        export_uri:
          defaultValue: ''
          description: 'In place of `export`: its URI, from which KFP copies nothing.'
          isOptional: true
          parameterType: STRING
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
        verdict:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-shardline-evaluate:
      container:
        args:
        - evaluate
        - --kfp
        - '{{$}}'
        command:
        - shardline
        - step
        image: localhost/shardline-tensorflow:0.2.0
pipelineInfo:
  name: shardline-evaluate
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: shardline-evaluate
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: shardline-evaluate
      parameters:
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: shardline-evaluate
        verdict:
          valueFromParameter:
            outputParameterKey: verdict
            producerSubtask: shardline-evaluate
    tasks:
      shardline-evaluate:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-shardline-evaluate
        inputs:
          artifacts:
            export:
              componentInputArtifact: export
            ingest:
              componentInputArtifact: ingest
          parameters:
            export_uri:
              componentInputParameter: export_uri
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
          name: shardline-evaluate
  inputDefinitions:
    artifacts:
      export:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        description: The output of export.
        isOptional: true
      ingest:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        description: The output of ingest or of join, or any folder of Parquet.
        isOptional: true
    parameters:
      export_uri:
        defaultValue: ''
        description: 'In place of `export`: its URI, from which KFP copies nothing.'
        isOptional: true
        parameterType: STRING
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
      verdict:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
