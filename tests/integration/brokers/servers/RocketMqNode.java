import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.rocketmq.broker.BrokerStartup;
import org.apache.rocketmq.namesrv.NamesrvStartup;
import org.apache.rocketmq.proxy.ProxyStartup;
import org.apache.rocketmq.proxy.config.ConfigurationManager;
import org.apache.rocketmq.proxy.grpc.GrpcServerBuilder;
import org.apache.rocketmq.proxy.grpc.v2.GrpcMessagingApplication;
import org.apache.rocketmq.proxy.processor.DefaultMessagingProcessor;
import org.apache.rocketmq.proxy.service.cert.TlsCertificateManager;
import org.apache.rocketmq.store.ha.DefaultHAService;

/**
 * A name server, a broker and its gRPC proxy in one process. RocketMQ's own launchers would not do:
 * they have no setting for the address of the replication and gRPC listeners.
 */
public class RocketMqNode {
    @SuppressWarnings("unchecked")
    public static void main(String[] args) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        NamesrvStartup.main0(new String[] {"-c", "namesrv.conf"});

        var broker = BrokerStartup.createBrokerController(new String[] {"-c", "broker.conf"});
        FieldUtils.writeField(broker.getMessageStore(), "haService", new LoopbackHaService(), true);
        broker.start();

        ConfigurationManager.initEnv();
        ConfigurationManager.initConfig();
        var processor = DefaultMessagingProcessor.createForLocalMode(broker);
        var application = GrpcMessagingApplication.create(processor);
        int port = ConfigurationManager.getProxyConfig().getGrpcServerPort();
        var proxy = GrpcServerBuilder.newBuilder(
            ProxyStartup.createServerExecutor(), port, new TlsCertificateManager());
        var netty = FieldUtils.readField(proxy, "serverBuilder", true);
        var addresses = (List<Object>) FieldUtils.readField(netty, "listenAddresses", true);
        addresses.set(0, loopback(port));
        processor.start();
        application.start();
        proxy.addService(application).configInterceptor().build().start();
    }

    static InetSocketAddress loopback(int port) {
        return new InetSocketAddress(InetAddress.getLoopbackAddress(), port);
    }

    static class LoopbackHaService extends DefaultHAService {
        @Override
        public void start() throws Exception {
            FieldUtils.writeField(acceptSocketService, "socketAddressListen", loopback(0), true);
            super.start();
        }
    }
}
