import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Runs a script, whose statements end their lines, on a Flink within this process. */
public class FlinkScript {
    private static final Pattern SET = Pattern.compile("SET '(.*)' = '(.*)'");
    private static final String[] ADDRESSES = {
        "rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
        "taskmanager.host", "taskmanager.bind-host",
    };

    public static void main(String[] arguments) throws Exception {
        Configuration configuration = new Configuration();
        for (String key : ADDRESSES) {
            configuration.setString(key, "127.0.0.1");
        }
        TableEnvironment flink = TableEnvironment.create(configuration);
        for (String statement : Files.readString(Path.of(arguments[0])).strip().split(";\\s*(\n|$)")) {
            Matcher set = SET.matcher(statement.strip());
            if (set.matches()) {
                flink.getConfig().set(set.group(1), set.group(2));
            } else {
                flink.executeSql(statement).await();
            }
        }
        System.exit(0);
    }
}
