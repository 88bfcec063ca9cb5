import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.SQLFeatureNotSupportedException;
import java.util.List;
import java.util.Properties;

/**
 * H2's driver with the faults of others, at jdbc:faulty:METHODS:ROWS:URL. It refuses the methods that are listed with
 * commas, and ends each result of several columns after that many rows with no error.
 */
public class FaultyDriver extends org.h2.Driver {
    @Override
    public boolean acceptsURL(String url) {
        return url.startsWith("jdbc:faulty:");
    }

    @Override
    public Connection connect(String url, Properties properties) throws SQLException {
        String[] parts = url.split(":", 5);
        Connection real = new org.h2.Driver().connect(parts[4], properties);
        return (Connection) faulty(real, Connection.class, List.of(parts[2].split(",")), Integer.parseInt(parts[3]));
    }

    private static Object faulty(Object real, Class<?> type, List<String> refused, int mostRows) {
        int[] rows = {0};
        return Proxy.newProxyInstance(FaultyDriver.class.getClassLoader(), new Class<?>[] {type}, (proxy, method, arguments) -> {
            if (refused.contains(method.getName())) throw new SQLFeatureNotSupportedException(method.getName() + " is not supported");
            boolean isNext = type == ResultSet.class && method.getName().equals("next");
            if (isNext && ++rows[0] > mostRows && ((ResultSet) real).getMetaData().getColumnCount() > 1) return false;
            Object result = call(method, real, arguments);
            Class<?> returned = method.getReturnType();
            boolean isJdbc = result != null && returned.isInterface() && returned.getPackageName().equals("java.sql");
            return isJdbc ? faulty(result, returned, refused, mostRows) : result;
        });
    }

    private static Object call(Method method, Object real, Object[] arguments) throws Throwable {
        try {
            return method.invoke(real, arguments);
        } catch (InvocationTargetException thrown) {
            throw thrown.getCause();
        }
    }
}
