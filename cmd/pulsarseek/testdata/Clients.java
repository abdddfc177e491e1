import com.google.protobuf.*;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.time.*;
import java.util.*;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.*;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.Reader;
import org.apache.pulsar.client.impl.PulsarClientImpl;
import org.apache.pulsar.client.impl.schema.StringSchema;
import org.apache.pulsar.common.naming.TopicName;
import org.apache.pulsar.common.schema.*;

/**
 * Writes topics with the Java client, and prints "ready". Then, for each topic named on
 * standard input, prints what that client sees there, and "end". Arguments: URL, a prefix for topics.
 */
public class Clients {
  public static class Order {
    public int id;
    public String item = "tea";
  }

  static final PrintStream out = System.out;
  static PulsarClientImpl client;
  static String prefix;

  public static void main(String[] args) throws Exception {
    System.setOut(new PrintStream(OutputStream.nullOutputStream())); // the client logs there
    Thread.setDefaultUncaughtExceptionHandler((thread, e) -> {
      e.printStackTrace();
      System.exit(1);
    });
    client = (PulsarClientImpl) PulsarClient.builder().serviceUrl(args[0]).build();
    prefix = args[1];
    writeShapes();
    writeSchemas();
    writeDeadLetters();
    out.println("ready");
    for (Scanner topics = new Scanner(System.in); topics.hasNextLine(); out.println("end")) {
      describe(topics.nextLine());
    }
    System.exit(0);
  }

  static void writeShapes() throws Exception {
    for (boolean batched : new boolean[] {false, true}) {
      try (Producer<byte[]> p = client.newProducer().topic(prefix + "shapes").compressionType(CompressionType.LZ4)
          .enableBatching(batched).batchingMaxPublishDelay(1, TimeUnit.HOURS).create()) {
        p.newMessage().value(new byte[] {1}).keyBytes(new byte[] {0, -1}).sendAsync();
        p.newMessage().value(new byte[] {2}).key("AP8=").orderingKey(new byte[] {-2, 0}).eventTime(1234567)
            .property("a", "é").property("b", "").sendAsync();
        p.newMessage().value(new byte[0]).sendAsync();
        p.newMessage().value(null).keyBytes(new byte[126]).sendAsync();
        p.newMessage().value(new byte[] {3}).keyBytes(new byte[0]).eventTime(1772632800123456789L).sendAsync();
        p.flush();
      }
    }
    try (Producer<byte[]> p = client.newProducer().topic(prefix + "shapes").enableBatching(false).enableChunking(true).create()) {
      for (int size : new int[] {6 << 20, 1}) {
        byte[] noise = new byte[size];
        new Random(1).nextBytes(noise);
        p.newMessage().value(noise).key("large").property("a", "1").eventTime(7).send();
      }
    }
  }

  @SafeVarargs
  static <T> void write(String name, Schema<T> schema, T... values) throws Exception {
    try (Producer<T> p = client.newProducer(schema).topic(prefix + name).create()) {
      for (T value : values) {
        p.send(value);
      }
    }
  }

  static void writeSchemas() throws Exception {
    Api api = Api.newBuilder().setName("shop").setSyntax(Syntax.SYNTAX_PROTO3)
        .addMethods(Method.newBuilder().setName("buy").setRequestStreaming(true))
        .setSourceContext(SourceContext.newBuilder().setFileName("shop.proto")).build();
    write("native", Schema.PROTOBUF_NATIVE(Api.class), api);
    write("older", Schema.PROTOBUF(Api.class), api);
    Order order = new Order();
    write("avro", Schema.AVRO(Order.class), order);
    write("json", Schema.JSON(Order.class), order);
    write("inline", Schema.KeyValue(Schema.STRING, Schema.AVRO(Order.class), KeyValueEncodingType.INLINE),
        new KeyValue<>("k", order), new KeyValue<>(null, order));
    write("separated", Schema.KeyValue(Schema.AVRO(Order.class), Schema.PROTOBUF_NATIVE(SourceContext.class), KeyValueEncodingType.SEPARATED),
        new KeyValue<>(order, api.getSourceContext()), new KeyValue<>(order, null));
    write("latin", new StringSchema(StandardCharsets.ISO_8859_1), "é");

    // One topic takes them all, each as a version of its schema.
    Instant instant = Instant.parse("2026-03-04T14:00:00.123456789Z");
    LocalDateTime local = LocalDateTime.ofInstant(instant, ZoneOffset.UTC);
    try (Producer<byte[]> p = client.newProducer().topic(prefix + "primitives").create()) {
      p.newMessage(Schema.STRING).value("é").send();
      p.newMessage(Schema.BOOL).value(true).send();
      p.newMessage(Schema.INT8).value((byte) -8).send();
      p.newMessage(Schema.INT16).value((short) -16).send();
      p.newMessage(Schema.INT32).value(32).send();
      p.newMessage(Schema.INT64).value(Long.MIN_VALUE).send();
      p.newMessage(Schema.FLOAT).value(0.1f).send();
      p.newMessage(Schema.DOUBLE).value(Double.NaN).send();
      p.newMessage(Schema.DATE).value(Date.from(instant)).send();
      p.newMessage(Schema.TIME).value(new java.sql.Time(instant.toEpochMilli())).send();
      p.newMessage(Schema.TIMESTAMP).value(java.sql.Timestamp.from(instant)).send();
      p.newMessage(Schema.INSTANT).value(instant).send();
      p.newMessage(Schema.LOCAL_DATE).value(local.toLocalDate()).send();
      p.newMessage(Schema.LOCAL_TIME).value(local.toLocalTime()).send();
      p.newMessage(Schema.LOCAL_DATE_TIME).value(local).send();
    }
  }

  /** Fails a message in each partition of the topic "home", by retries or by redeliveries. */
  static void writeDeadLetters() throws Exception {
    try (Consumer<byte[]> c = client.newConsumer().topic(prefix + "home").subscriptionName("billing").subscriptionType(SubscriptionType.Shared)
        .subscriptionInitialPosition(SubscriptionInitialPosition.Earliest).negativeAckRedeliveryDelay(1, TimeUnit.MILLISECONDS).enableRetry(true)
        .deadLetterPolicy(DeadLetterPolicy.builder().maxRedeliverCount(1).retryLetterTopic(prefix + "retry").deadLetterTopic(prefix + "dead").build())
        .subscribe();
        Reader<byte[]> dead = client.newReader().topic(prefix + "dead").startMessageId(MessageId.earliest).create()) {
      for (int count = 0; count < 3; count += dead.readNext(10, TimeUnit.MILLISECONDS) == null ? 0 : 1) {
        Message<byte[]> m = c.receive(10, TimeUnit.MILLISECONDS);
        if (m != null && m.getData()[0] == '1') {
          c.negativeAcknowledge(m);
        } else if (m != null) {
          c.reconsumeLater(m, 1, TimeUnit.MILLISECONDS);
        }
      }
    }
  }

  static void describe(String topic) throws Exception {
    try (Reader<byte[]> r = client.newReader().topic(topic).startMessageId(MessageId.earliest).create()) {
      while (r.hasMessageAvailable()) {
        Message<byte[]> m = r.readNext();
        Map<String, String> properties = new TreeMap<>(m.getProperties());
        properties.keySet().removeIf(name -> name.startsWith("PULSARSEEK_"));
        SchemaInfo schema = m.getSchemaVersion() == null ? Schema.BYTES.getSchemaInfo()
            : client.getLookup().getSchema(TopicName.get(topic), m.getSchemaVersion()).get().get();
        out.println(Arrays.asList(m.hasBase64EncodedKey(), Arrays.toString(m.getKeyBytes()), Arrays.toString(m.getOrderingKey()),
            properties, m.getEventTime(), m.getData() == null ? "null" : Arrays.hashCode(m.getData()),
            schema.getType(), Arrays.hashCode(schema.getSchema()), new TreeMap<>(schema.getProperties())));
      }
    }
  }
}
