# PIPELINE DEFINITION
# Name: shardline-monitor
# Description: Compare new rows and their predictions with the published model's, and score it on any labels.
# Inputs:
#    data: system.Dataset
#    model: system.Model
#    model_uri: str [Default: '']
#    params: dict [Default: {}]
#    pipeline: str [Default: '{}']
#    root: str [Default: '']
#    run_id: str
#    settings: dict [Default: {}]
#    source: str [Default: '']
# Outputs:
#    drifted: bool
#    drifted_columns: str
#    metrics: system.Metrics
#    report: system.HTML
#    uri: str
#    verdict: str
components:
  comp-shardline-monitor:
    executorLabel: exec-shardline-monitor
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
          description: 'In place of `source`: another task''s output.'
          isOptional: true
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          description: 'In place of the file''s `monitor.model`: the output of export.'
          isOptional: true
      parameters:
        model_uri:
          defaultValue: ''
          description: 'In place of `model`: a repository''s folder, or one of its
            versions.'
          isOptional: true
          parameterType: STRING
        params:
          defaultValue: {}
          description: Values for the file's parameters.
          isOptional: true
          parameterType: STRUCT
        pipeline:
          defaultValue: '{}'
          description: 'The pipeline file: its text, in YAML or JSON, or its URI.'
          isOptional: true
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
          description: In place of the file's `monitor.uri`.
          isOptional: true
          parameterType: STRING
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
        drifted:
          parameterType: BOOLEAN
        drifted_columns:
          parameterType: STRING
        uri:
          parameterType: STRING
        verdict:
          parameterType: STRING
deploymentSpec:
  executors:
    exec-shardline-monitor:
      container:
        args:
        - monitor
        - --kfp
        - '{{$}}'
        command:
        - shardline
        - step
        image: localhost/shardline-tensorflow:0.2.0
pipelineInfo:
  name: shardline-monitor
root:
  dag:
    outputs:
      artifacts:
        metrics:
          artifactSelectors:
          - outputArtifactKey: metrics
            producerSubtask: shardline-monitor
        report:
          artifactSelectors:
          - outputArtifactKey: report
            producerSubtask: shardline-monitor
      parameters:
        drifted:
          valueFromParameter:
            outputParameterKey: drifted
            producerSubtask: shardline-monitor
        drifted_columns:
          valueFromParameter:
            outputParameterKey: drifted_columns
            producerSubtask: shardline-monitor
        uri:
          valueFromParameter:
            outputParameterKey: uri
            producerSubtask: shardline-monitor
        verdict:
          valueFromParameter:
            outputParameterKey: verdict
            producerSubtask: shardline-monitor
    tasks:
      shardline-monitor:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-shardline-monitor
        inputs:
          artifacts:
            data:
              componentInputArtifact: data
            model:
              componentInputArtifact: model
          parameters:
            model_uri:
              componentInputParameter: model_uri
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
          name: shardline-monitor
  inputDefinitions:
    artifacts:
      data:
        artifactType:
          schemaTitle: system.Dataset
          schemaVersion: 0.0.1
        description: 'In place of `source`: another task''s output.'
        isOptional: true
      model:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        description: 'In place of the file''s `monitor.model`: the output of export.'
        isOptional: true
    parameters:
      model_uri:
        defaultValue: ''
        description: 'In place of `model`: a repository''s folder, or one of its versions.'
        isOptional: true
        parameterType: STRING
      params:
        defaultValue: {}
        description: Values for the file's parameters.
        isOptional: true
        parameterType: STRUCT
      pipeline:
        defaultValue: '{}'
        description: 'The pipeline file: its text, in YAML or JSON, or its URI.'
        isOptional: true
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
        description: In place of the file's `monitor.uri`.
        isOptional: true
        parameterType: STRING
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
      drifted:
        parameterType: BOOLEAN
      drifted_columns:
        parameterType: STRING
      uri:
        parameterType: STRING
      verdict:
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
