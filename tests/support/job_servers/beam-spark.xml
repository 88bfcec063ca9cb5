<!-- Beam's job server for Spark, with Spark itself. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>shardline.tests</groupId>
  <artifactId>beam-spark</artifactId>
  <version>1</version>
  <!-- Spark comes first, so that its versions win over those that Beam asks for. -->
  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql-api_2.12</artifactId>
      <version>3.5.10</version>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-streaming_2.12</artifactId>
      <version>3.5.10</version>
    </dependency>
    <dependency>
      <groupId>org.apache.beam</groupId>
      <artifactId>beam-runners-spark-3</artifactId>
      <version>2.77.0</version>
    </dependency>
  </dependencies>
</project>
