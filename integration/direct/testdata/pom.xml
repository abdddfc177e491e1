<!-- The jars that Pulsar's proxy needs in front of the broker's. No later proxy could be had from Maven Central. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId>
  <artifactId>proxy</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <configuration>
          <artifactItems>
            <artifactItem><groupId>org.apache.pulsar</groupId><artifactId>pulsar-proxy</artifactId><version>4.0.8</version></artifactItem>
            <artifactItem><groupId>org.apache.pulsar</groupId><artifactId>pulsar-client-original</artifactId><version>4.0.8</version></artifactItem>
            <artifactItem><groupId>org.apache.pulsar</groupId><artifactId>pulsar-client-api</artifactId><version>4.0.8</version></artifactItem>
            <artifactItem><groupId>org.apache.pulsar</groupId><artifactId>pulsar-common</artifactId><version>4.0.8</version></artifactItem>
            <artifactItem><groupId>org.apache.pulsar</groupId><artifactId>pulsar-broker-common</artifactId><version>4.0.8</version></artifactItem>
            <artifactItem><groupId>com.github.seancfoley</groupId><artifactId>ipaddress</artifactId><version>5.5.0</version></artifactItem>
          </artifactItems>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
