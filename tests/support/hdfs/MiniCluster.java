import java.io.File;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** A name node and a data node on loopback. The arguments are a folder, the RPC port and the HTTP port. */
public class MiniCluster {
  public static void main(String[] arguments) throws Exception {
    Configuration settings = new Configuration();
    settings.set("dfs.replication", "1");
    settings.set("dfs.blocksize", "4194304");
    MiniDFSCluster cluster =
        new MiniDFSCluster.Builder(settings, new File(arguments[0], "data"))
            .nameNodePort(Integer.parseInt(arguments[1]))
            .nameNodeHttpPort(Integer.parseInt(arguments[2]))
            .build();
    cluster.waitActive();
    // Tests log in as an ordinary user, to whom permissions apply.
    cluster.getFileSystem().setPermission(new Path("/"), new FsPermission((short) 0777));
    Files.createFile(Paths.get(arguments[0], "ready"));
    Thread.currentThread().join();
  }
}
