import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.Base64;
import java.util.Scanner;
import java.util.concurrent.CompletableFuture;
import org.apache.pulsar.client.api.*;

/** The Java reader's side of the benchmark. It answers each line of its input with "=" and numbers. */
public class Bench {
  static PulsarClient client;
  static Reader<byte[]> reader;
  static Producer<byte[]> producer;

  public static void main(String[] args) throws Exception {
    java.util.logging.LogManager.getLogManager().reset();
    client = PulsarClient.builder().serviceUrl(args[0]).build();
    try (Scanner input = new Scanner(System.in)) {
      while (input.hasNextLine()) {
        System.out.println("= " + run(input.nextLine().split(" ")));
      }
    } catch (Exception e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  static String run(String[] words) throws Exception {
    long began = System.nanoTime();
    switch (words[0]) {
      case "read":
        return read(words[1], Long.parseLong(words[2]), Long.parseLong(words[3]));
      case "open":
        reader = open(words[1]);
        producer = client.newProducer().topic(words[1]).enableBatching(false).create();
        break;
      case "close":
        reader.close();
        producer.close();
        break;
      case "id":
        reader.seek(MessageId.fromByteArray(Base64.getDecoder().decode(words[1])));
        reader.readNext();
        break;
      case "time":
        reader.seek(Long.parseLong(words[1]));
        reader.readNext();
        break;
      case "tail":
        if (reader.hasMessageAvailable()) {
          throw new IllegalStateException("a message at the tail");
        }
        break;
      case "deliver":
        CompletableFuture<MessageId> sent = producer.sendAsync(new byte[100]);
        reader.readNext();
        long elapsed = System.nanoTime() - began;
        sent.get();
        return Long.toString(elapsed);
      default:
        throw new IllegalArgumentException(words[0]);
    }
    return Long.toString(System.nanoTime() - began);
  }

  static Reader<byte[]> open(String topic) throws Exception {
    return client.newReader().topic(topic).startMessageId(MessageId.earliest).startMessageIdInclusive().create();
  }

  static volatile boolean late;

  static String read(String topic, long count, long limitMillis) throws Exception {
    OperatingSystemMXBean system = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
    late = false;
    Thread alarm = new Thread(() -> {
      try {
        Thread.sleep(limitMillis);
        late = true;
      } catch (InterruptedException finished) {
        // The pass ended first.
      }
    });
    long began = System.nanoTime(), cpu = system.getProcessCpuTime(), messages = 0, bytes = 0;
    try (Reader<byte[]> r = open(topic)) {
      while (messages < count && !late && r.hasMessageAvailable()) {
        bytes += r.readNext().getData().length;
        if (++messages == 1) {
          alarm.start();
        }
      }
      return messages + " " + bytes + " " + (System.nanoTime() - began) + " " + (system.getProcessCpuTime() - cpu);
    } finally {
      alarm.interrupt();
      alarm.join();
    }
  }
}
