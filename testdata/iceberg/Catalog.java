import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

/** Serves Iceberg's REST catalog on a loopback port. It holds the tables' metadata in memory, so they may be in any store. */
public class Catalog {
  public static void main(String[] args) throws Exception {
    var tables = new JdbcCatalog();
    tables.initialize("test", Map.of(
        "uri", "jdbc:sqlite:catalog.db", "jdbc.schema-version", "V1", "clients", "1",
        "warehouse", "unused", "io-impl", "org.apache.iceberg.inmemory.InMemoryFileIO"));
    var routes = new ServletContextHandler();
    routes.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(tables))), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    server.setHandler(routes);
    server.start();
    server.join();
  }
}
