<!-- MLeap's runtime, which reads the mleap export. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>shardline.tests</groupId>
  <artifactId>mleap-runtime</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>ml.combust.mleap</groupId>
      <artifactId>mleap-runtime_2.12</artifactId>
      <version>0.20.0</version>
    </dependency>
  </dependencies>
</project>
