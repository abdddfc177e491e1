import java.util.Optional;
import org.apache.pulsar.broker.authentication.AuthenticationService;
import org.apache.pulsar.client.impl.auth.AuthenticationDisabled;
import org.apache.pulsar.common.configuration.PulsarConfigurationLoader;
import org.apache.pulsar.proxy.server.ProxyConfiguration;
import org.apache.pulsar.proxy.server.ProxyService;

/** Runs Pulsar's proxy in front of a broker's URL, prints its port, and ends with its input. */
public class Proxy {
  public static void main(String[] args) throws Exception {
    ProxyConfiguration config = new ProxyConfiguration();
    config.setBindAddress("127.0.0.1");
    config.setAdvertisedAddress("127.0.0.1");
    config.setServicePort(Optional.of(0));
    config.setBrokerServiceURL(args[0]);
    config.setBrokerProxyAllowedTargetPorts("*");
    config.setClusterName("standalone");
    ProxyService proxy = new ProxyService(config,
        new AuthenticationService(PulsarConfigurationLoader.convertFrom(config)), AuthenticationDisabled.INSTANCE);
    proxy.start();
    System.out.println("port " + proxy.getListenPort().get());
    System.in.read();
    Runtime.getRuntime().halt(0);
  }
}
