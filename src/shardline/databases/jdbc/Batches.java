import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.sql.Array;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.SQLFeatureNotSupportedException;
import java.sql.Timestamp;
import java.sql.Types;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.Arrays;

/** Reads a result into arrays laid out as Arrow's, so that Python is called once a batch and not once a cell. */
public final class Batches {
    enum Kind { LONG, BOOLEAN, FLOAT, DOUBLE, DATE, TIMESTAMP, INSTANT, DURATION, DECIMAL, TEXT, BINARY, LIST }

    public final Column[] columns;
    private final ResultSet result;
    private boolean finished;

    /** A kind is one of {@link Kind}; that of a list is followed by a space and that of its items. */
    public Batches(ResultSet result, String[] kinds) {
        this.result = result;
        columns = Arrays.stream(kinds).map(Column::new).toArray(Column[]::new);
    }

    /** Refills the columns with about this many bytes. Returns the number of rows, which is 0 at the end. */
    public int next(long limit) throws SQLException {
        for (Column column : columns) column.clear();
        int rows = 0;
        long bytes = 0;
        while (bytes < limit && !finished) {
            finished = !result.next();
            if (finished) break;
            for (int i = 0; i < columns.length; i++) bytes += columns[i].read(result, i + 1);
            rows++;
        }
        return rows;
    }

    public static final class Column {
        public int size;
        public boolean[] missing = new boolean[256];
        /** Each value, or its bits; for text, bytes and lists, where it ends in `data` or `items`. */
        public long[] words = new long[256];
        public byte[] data = new byte[256];
        public int used;
        public final Column items;
        /** How many values had digits below a microsecond. */
        public int truncated;

        private final Kind kind;
        /** Set once the driver has refused java.time, which JDBC has had since 4.2. */
        private boolean legacy;
        /** Set once the driver has refused the getter of this kind, so that values come as objects. */
        private boolean byObject;

        Column(String kinds) {
            String[] parts = kinds.split(" ", 2);
            kind = Kind.valueOf(parts[0]);
            items = kind == Kind.LIST ? new Column(parts[1]) : null;
        }

        void clear() {
            size = 0;
            used = 0;
            truncated = 0;
            if (items != null) items.clear();
        }

        /** Appends one cell, and returns about how many bytes that took. */
        long read(ResultSet row, int i) throws SQLException {
            if (byObject) return addObject(row.getObject(i));
            try {
                return readByKind(row, i);
            } catch (SQLFeatureNotSupportedException | UnsupportedOperationException | AbstractMethodError refused) {
                byObject = true;
                return read(row, i);
            }
        }

        private long addObject(Object value) throws SQLException {
            if (kind == Kind.BINARY && (value == null || value instanceof byte[])) return addBytes((byte[]) value);
            if (kind == Kind.TEXT || kind == Kind.DECIMAL) return addText(value == null ? null : value.toString());
            if (kind == Kind.LIST && (value == null || value instanceof Array)) return addList((Array) value);
            if (value == null) return add(0, true);
            if (kind == Kind.BOOLEAN && value instanceof Boolean) return add((Boolean) value ? 1 : 0, false);
            if (kind == Kind.LONG && value instanceof Number) return add(((Number) value).longValue(), false);
            if ((kind == Kind.FLOAT || kind == Kind.DOUBLE) && value instanceof Number) {
                return add(Double.doubleToRawLongBits(((Number) value).doubleValue()), false);
            }
            throw new SQLFeatureNotSupportedException(
                "the driver gives a column only as " + value.getClass().getName() + "; cast it in the query");
        }

        private long readByKind(ResultSet row, int i) throws SQLException {
            switch (kind) {
                case LONG: return add(row.getLong(i), row.wasNull());
                case BOOLEAN: return add(row.getBoolean(i) ? 1 : 0, row.wasNull());
                case FLOAT: return add(Double.doubleToRawLongBits(row.getFloat(i)), row.wasNull());
                case DOUBLE: return add(Double.doubleToRawLongBits(row.getDouble(i)), row.wasNull());
                case TEXT: return addText(row.getString(i));
                case BINARY: return addBytes(row.getBytes(i));
                case LIST: return addList(row.getArray(i));
                case DECIMAL:
                    BigDecimal number = row.getBigDecimal(i);
                    return addText(number == null ? null : number.toString());
                case DURATION:
                    Duration length = row.getObject(i, Duration.class);
                    return length == null ? add(0, true) : addMicros(length.getSeconds(), length.getNano());
                default:
                    Instant time = time(row, i);
                    if (time == null) return add(0, true);
                    return addMicros(time.getEpochSecond(), time.getNano());
            }
        }

        /** Through java.time, which has no default zone, no gap in 1582 and no summer time to shift a value. */
        private Instant time(ResultSet row, int i) throws SQLException {
            if (!legacy) {
                try {
                    if (kind == Kind.INSTANT) {
                        OffsetDateTime time = row.getObject(i, OffsetDateTime.class);
                        return time == null ? null : time.toInstant();
                    }
                    if (kind == Kind.DATE) {
                        LocalDate day = row.getObject(i, LocalDate.class);
                        return day == null ? null : Instant.ofEpochSecond(day.toEpochDay() * 86_400);
                    }
                    LocalDateTime time = row.getObject(i, LocalDateTime.class);
                    return time == null ? null : time.toInstant(ZoneOffset.UTC);
                } catch (SQLException | RuntimeException | AbstractMethodError refused) {
                    legacy = true;
                }
            }
            if (kind == Kind.DATE) {
                java.sql.Date day = row.getDate(i);
                return day == null ? null : day.toLocalDate().atStartOfDay().toInstant(ZoneOffset.UTC);
            }
            Timestamp time = row.getTimestamp(i);
            if (time == null) return null;
            return kind == Kind.INSTANT ? time.toInstant() : time.toLocalDateTime().toInstant(ZoneOffset.UTC);
        }

        private long addMicros(long seconds, int nanos) {
            if (nanos % 1000 != 0) truncated++;
            // Infinity must not wrap round to a real day. Python rejects the largest long.
            boolean fits = Math.abs(seconds) < Long.MAX_VALUE / 1_000_000 - 1;
            return add(fits ? seconds * 1_000_000 + nanos / 1000 : Long.MAX_VALUE, false);
        }

        private long addList(Array array) throws SQLException {
            long bytes = array == null ? 0 : addItems(array);
            return bytes + add(items.size, array == null);
        }

        private long addItems(Array array) throws SQLException {
            long bytes = 0;
            try (ResultSet elements = array.getResultSet()) {
                boolean flatten = items.kind != Kind.LIST && elements.getMetaData().getColumnType(2) == Types.ARRAY;
                while (elements.next()) bytes += flatten ? addItems(elements.getArray(2)) : items.read(elements, 2);
            } catch (SQLFeatureNotSupportedException refused) {
                if (items.kind != Kind.TEXT) throw refused;
                Object values = array.getArray();
                for (int i = 0; i < java.lang.reflect.Array.getLength(values); i++) {
                    Object value = java.lang.reflect.Array.get(values, i);
                    bytes += items.addText(value == null ? null : value.toString());
                }
            }
            return bytes;
        }

        private long addText(String text) {
            return addBytes(text == null ? null : text.getBytes(StandardCharsets.UTF_8));
        }

        private long addBytes(byte[] bytes) {
            if (bytes == null) return add(used, true);
            if (used + bytes.length > data.length) data = Arrays.copyOf(data, Math.max(used + bytes.length, used * 2));
            System.arraycopy(bytes, 0, data, used, bytes.length);
            used += bytes.length;
            return bytes.length + add(used, false);
        }

        private long add(long word, boolean isNull) {
            if (size == words.length) {
                words = Arrays.copyOf(words, size * 2);
                missing = Arrays.copyOf(missing, size * 2);
            }
            words[size] = word;
            missing[size++] = isNull;
            return Long.BYTES;
        }
    }
}
