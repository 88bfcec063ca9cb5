# PIPELINE DEFINITION
# Name: shardline-publish
# Description: Add the model to a serving repository as a numbered version, if both gates have passed it.
# Inputs:
#    evaluate: system.Metrics
#    evaluate_uri: str [Default: '']
#    export: system.Model
#    export_uri: str [Default: '']
#    params: dict [Default: {}]
#    pipeline: str
#    root: str [Default: '']
#    run_id: str
#    settings: dict [Default: {}]
#    validate: system.Metrics
#    validate_uri: str [Default: '']
# Outputs:
#    metrics: system.Metrics
#    model: system.Model
#    report: system.HTML
#    uri: str
components:
  comp-shardline-publish:
    executorLabel: exec-shardline-publish
    inputDefinitions:
      artifacts:
        evaluate:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
          description: The output of evaluate.
          isOptional: true
        export:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          description: The output of export.
          isOptional: true
        validate:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
          description: The output of validate.
          isOptional: true
      parameters:
        evaluate_uri:
          defaultValue: ''
          description: 'In place of `evaluate`: its URI, from which KFP copies nothing.'
          isOptional: true
          parameterType: STRING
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
        validate_uri:
          defaultValue: ''
          description: 'In place of `validate`: its URI, from which KFP copies nothing.'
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
    exec-shardline-publish:
      container:
        args:
        - publish
        - --kfp
        - '{{$}}'
        command:
        - shardline
        - step
        image: localhost/shardline-data:0.2.0
pipelineInfo:
  name: shardline-publish
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: shardline-publish
        model:
          artifactSelectors:
          - outputArtifactKey: model
            producerSubtask: shardline-publish
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: shardline-publish
      parameters:
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: shardline-publish
    tasks:
      shardline-publish:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-shardline-publish
        inputs:
          artifacts:
            evaluate:
              componentInputArtifact: evaluate
            export:
              componentInputArtifact: export
            validate:
              componentInputArtifact: validate
          parameters:
            evaluate_uri:
              componentInputParameter: evaluate_uri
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
            validate_uri:
              componentInputParameter: validate_uri
        taskInfo:
          name: shardline-publish
  inputDefinitions:
    artifacts:
      evaluate:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
        description: The output of evaluate.
        isOptional: true
      export:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        description: The output of export.
        isOptional: true
      validate:
        artifactType:
          schemaTitle: system.Metrics
          schemaVersion: 0.0.1
        description: The output of validate.
        isOptional: true
    parameters:
      evaluate_uri:
        defaultValue: ''
        description: 'In place of `evaluate`: its URI, from which KFP copies nothing.'
        isOptional: true
        parameterType: STRING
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
      validate_uri:
        defaultValue: ''
        description: 'In place of `validate`: its URI, from which KFP copies nothing.'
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
