import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.transaction.Transaction;

/**
 * Produces in transactions, which the Go client cannot abort properly. It takes a service URL, and
 * answers "ok" to each line of its input: "send TOPIC PAYLOAD", "commit TOPIC" or "abort TOPIC".
 * A topic has one transaction at a time, which its first send begins.
 */
class Transactions {
    public static void main(String[] args) throws Exception {
        try (PulsarClient client = PulsarClient.builder().serviceUrl(args[0]).enableTransaction(true)
                .operationTimeout(3, TimeUnit.MINUTES).build()) {
            Map<String, Producer<byte[]>> producers = new HashMap<>();
            Map<String, Transaction> open = new HashMap<>();
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
            for (String line; (line = input.readLine()) != null; ) {
                String[] words = line.split(" ");
                String topic = words[1];
                switch (words[0]) {
                    case "send" -> {
                        if (!producers.containsKey(topic)) {
                            producers.put(topic, client.newProducer().topic(topic).sendTimeout(0, TimeUnit.SECONDS).create());
                        }
                        if (!open.containsKey(topic)) {
                            open.put(topic, client.newTransaction().withTransactionTimeout(1, TimeUnit.HOURS).build().get());
                        }
                        producers.get(topic).newMessage(open.get(topic)).value(words[2].getBytes()).send();
                    }
                    case "commit" -> open.remove(topic).commit().get();
                    case "abort" -> open.remove(topic).abort().get();
                    default -> throw new IllegalArgumentException(line);
                }
                System.out.println("ok");
            }
        }
    }
}
