<!-- Trino's JDBC driver. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>shardline.tests</groupId>
  <artifactId>trino-jdbc</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>io.trino</groupId>
      <artifactId>trino-jdbc</artifactId>
      <version>484</version>
    </dependency>
  </dependencies>
</project>
