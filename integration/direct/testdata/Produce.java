import java.nio.charset.StandardCharsets;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.*;

/** Writes messages of every shape. Arguments: URL, token, a topic for bytes, a topic for Avro. */
public class Produce {
  public static class Order {
    public int id;
    public String item;
  }

  public static void main(String[] args) throws Exception {
    try (PulsarClient client = PulsarClient.builder().serviceUrl(args[0])
        .authentication(AuthenticationFactory.token(args[1])).build()) {
      for (CompressionType compression : CompressionType.values()) {
        for (boolean batched : new boolean[] {false, true}) {
          try (Producer<byte[]> producer = client.newProducer().topic(args[2]).compressionType(compression)
              .compressionMinMsgBodySize(0).enableBatching(batched).batchingMaxPublishDelay(1, TimeUnit.HOURS).create()) {
            producer.newMessage().value(bytes("plain")).sendAsync();
            producer.newMessage().value(bytes("long ".repeat(5000))).key("ké").orderingKey(bytes("order"))
                .eventTime(1234567).property("a", "1").property("b", "").sendAsync();
            producer.newMessage().value(bytes("binary key")).keyBytes(new byte[] {0, -1}).sendAsync();
            producer.newMessage().value(new byte[0]).property("empty", "yes").sendAsync();
            producer.newMessage().value(null).key("null").sendAsync();
            producer.flush();
          }
        }
        try (Producer<byte[]> producer = client.newProducer().topic(args[2]).compressionType(compression)
            .enableBatching(false).enableChunking(true).chunkMaxMessageSize(10_000).create()) {
          byte[] noise = new byte[35_000];
          new Random(1).nextBytes(noise);
          producer.newMessage().value(noise).key("chunked").property("a", "1").send();
        }
      }
      try (Producer<Order> producer = client.newProducer(Schema.AVRO(Order.class)).topic(args[3]).create()) {
        Order order = new Order();
        order.id = 7;
        order.item = "tea";
        producer.send(order);
      }
    }
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }
}
