import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.Properties;
import org.apache.rocketmq.broker.BrokerController;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.BrokerConfig;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.namesrv.NamesrvConfig;
import org.apache.rocketmq.namesrv.NamesrvController;
import org.apache.rocketmq.remoting.netty.NettyClientConfig;
import org.apache.rocketmq.remoting.netty.NettyServerConfig;
import org.apache.rocketmq.store.config.MessageStoreConfig;
import org.apache.rocketmq.store.ha.DefaultHAService;

/** A name server, a broker and RocketMQ's own clients in one JVM. Arguments: five ports, then the broker's settings. */
public class RocketMq {
    static final DefaultMQPullConsumer consumer = new DefaultMQPullConsumer("rig");
    static final DefaultMQProducer producer = new DefaultMQProducer("rig");
    /** Runs between /second?start and /second?stop. */
    static BrokerController second;

    /** The usual service listens for replicas on every interface. */
    public static class NoReplicas extends DefaultHAService {
        @Override
        public void start() {}
    }

    public static void main(String[] arguments) throws Exception {
        System.setProperty("rocketmq.remoting.version", "" + MQVersion.CURRENT_VERSION);
        var settings = new Properties();
        for (int index = 5; index < arguments.length; index++) {
            var parts = arguments[index].split("=", 2);
            settings.put(parts[0], parts[1]);
        }
        var names = new NamesrvController(new NamesrvConfig(), listening(arguments[0]));
        names.initialize();
        names.start();
        var lone = new NamesrvController(new NamesrvConfig(), listening(arguments[3]));
        lone.initialize();
        lone.start();

        var broker = broker(settings, arguments[1]);
        var config = broker.getBrokerConfig();
        // Clients find the broker by the route of the template topic, which comes some time after the start.
        while (names.getRouteInfoManager().pickupTopicRouteData("TBW102") == null) {
            broker.registerBrokerAll(true, false, true);
            Thread.sleep(100);
        }

        consumer.setNamesrvAddr(config.getNamesrvAddr());
        consumer.start();
        producer.setNamesrvAddr(config.getNamesrvAddr());
        producer.setSendMsgTimeout(60_000);
        producer.start();
        var door = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[2])), 0);
        door.createContext("/set", exchange -> {
            try (exchange) {
                broker.getConfiguration().update(MixAll.string2Properties(exchange.getRequestURI().getQuery().replace('&', '\n')));
                exchange.sendResponseHeaders(200, -1);
            }
        });
        door.createContext("/second", exchange -> {
            try (exchange) {
                if (exchange.getRequestURI().getQuery().equals("start")) {
                    var own = (Properties) settings.clone();
                    own.put("brokerName", "second");
                    own.put("storePathRootDir", System.getProperty("user.home") + "/second");
                    second = broker(own, arguments[4]);
                } else {
                    second.shutdown();
                    second = null;
                }
                while (names.getRouteInfoManager().pickupTopicRouteData("TBW102").getQueueDatas().size() != (second == null ? 1 : 2)) {
                    Thread.sleep(100);
                }
                exchange.sendResponseHeaders(200, -1);
            } catch (Exception failure) {
                failure.printStackTrace();
            }
        });
        door.createContext("/", exchange -> {
            try (exchange) {
                var answer = answer(exchange).getBytes();
                exchange.sendResponseHeaders(200, 0);
                exchange.getResponseBody().write(answer);
            } catch (Exception failure) {
                failure.printStackTrace();
            }
        });
        door.start();
    }

    static BrokerController broker(Properties settings, String port) throws Exception {
        var config = new BrokerConfig();
        var store = new MessageStoreConfig();
        MixAll.properties2Object(settings, config);
        MixAll.properties2Object(settings, store);
        var broker = new BrokerController(config, listening(port), new NettyClientConfig(), store);
        if (!broker.initialize()) {
            System.exit(1);
        }
        broker.start();
        return broker;
    }

    static NettyServerConfig listening(String port) {
        var config = new NettyServerConfig();
        config.setBindAddress("127.0.0.1");
        config.setListenPort(Integer.parseInt(port));
        return config;
    }

    /** POST /TOPIC?KEY sends the body. GET /TOPIC gives a line for each message: queue (from 100 on the second broker), key, own topic, `op` header and body. */
    static String answer(HttpExchange exchange) throws Exception {
        var topic = exchange.getRequestURI().getPath().substring(1);
        var lines = new StringBuilder();
        if (exchange.getRequestMethod().equals("POST")) {
            var key = exchange.getRequestURI().getQuery();
            return producer.send(new Message(topic, "", key, exchange.getRequestBody().readAllBytes())).toString();
        }
        try {
            // Its routes are cached, and the second broker comes and goes.
            consumer.getDefaultMQPullConsumerImpl().getRebalanceImpl().getmQClientFactory().updateTopicRouteInfoFromNameServer(topic);
            for (var queue : consumer.fetchSubscribeMessageQueues(topic)) {
                var pulled = consumer.pull(queue, "*", 0, 32);
                for (; pulled.getMsgFoundList() != null; pulled = consumer.pull(queue, "*", pulled.getNextBeginOffset(), 32)) {
                    for (var message : pulled.getMsgFoundList()) {
                        lines.append(String.join("\t", "" + (queue.getQueueId() + (queue.getBrokerName().equals("second") ? 100 : 0)),
                            message.getKeys(), message.getProperty("connect-ext-topic"),
                            "" + message.getProperty("connect-ext-__op"),
                            message.getBody() == null ? "" : new String(message.getBody()))).append("\n");
                    }
                }
            }
        } catch (MQClientException absent) {
            return "";
        }
        return lines.toString();
    }
}
