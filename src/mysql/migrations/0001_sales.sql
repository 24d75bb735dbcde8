-- Times are milliseconds since 1970, so that no time zone can move them. Ids and keys compare byte for byte.

CREATE TABLE IF NOT EXISTS sales (
    id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL PRIMARY KEY,
    name VARCHAR(255) NOT NULL,
    currency CHAR(3) NOT NULL,
    starts_at_ms BIGINT NOT NULL,
    ends_at_ms BIGINT NOT NULL,
    paused BOOLEAN NOT NULL,
    rehearsal BOOLEAN NOT NULL,
    -- The whole sale as JSON. The columns above repeat parts of it for outside readers.
    definition LONGTEXT NOT NULL
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

-- The row that every transaction locks first. It is apart from `sales` because the binlog copies a row at each
-- update, and it outlives a deleted sale so that the epoch never restarts.
CREATE TABLE IF NOT EXISTS sale_states (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL PRIMARY KEY,
    version BIGINT UNSIGNED NOT NULL DEFAULT 0,
    limit_per_buyer INT UNSIGNED NOT NULL DEFAULT 1,
    -- For the audit: an order is only bound by the limit that was in force at its time.
    highest_limit INT UNSIGNED NOT NULL DEFAULT 1,
    payment_window_s INT UNSIGNED NOT NULL DEFAULT 0,
    ends_at_ms BIGINT NOT NULL DEFAULT 0,
    first_epoch BIGINT UNSIGNED NOT NULL DEFAULT 0,
    epoch BIGINT UNSIGNED NOT NULL DEFAULT 0,
    cursor_number BIGINT UNSIGNED NOT NULL DEFAULT 0,
    cursor_hash BIGINT UNSIGNED NOT NULL DEFAULT 0,
    cursor_units BIGINT UNSIGNED NOT NULL DEFAULT 0,
    last_sequence BIGINT UNSIGNED NOT NULL DEFAULT 0,
    last_change BIGINT UNSIGNED NOT NULL DEFAULT 0,
    order_count BIGINT UNSIGNED NOT NULL DEFAULT 0,
    settled BOOLEAN NOT NULL DEFAULT TRUE,
    deleted BOOLEAN NOT NULL DEFAULT TRUE
) ENGINE = InnoDB;

-- Replicas poll this one row, and read the list of sales only when it has moved.
CREATE TABLE IF NOT EXISTS catalog (
    id TINYINT NOT NULL PRIMARY KEY,
    revision BIGINT UNSIGNED NOT NULL
) ENGINE = InnoDB;

INSERT IGNORE INTO catalog VALUES (1, 0);

CREATE TABLE IF NOT EXISTS sale_items (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    item_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    total BIGINT NOT NULL,
    -- The total that Redis has been told of.
    announced BIGINT NOT NULL,
    ordered BIGINT NOT NULL,
    paid BIGINT NOT NULL,
    limit_per_buyer INT UNSIGNED,
    highest_limit INT UNSIGNED NOT NULL,
    has_orders BOOLEAN NOT NULL,
    PRIMARY KEY (sale_id, item_id),
    CONSTRAINT never_oversold CHECK (ordered <= total),
    CONSTRAINT counts_in_range CHECK (0 <= paid AND paid <= ordered AND total <= 1000000000000)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS orders (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    id BINARY(16) NOT NULL,
    buyer VARBINARY(255) NOT NULL,
    idempotency_key VARBINARY(255) NOT NULL,
    status ENUM ('unpaid', 'paid', 'cancelled', 'expired', 'refunded', 'failed') CHARACTER SET ascii NOT NULL,
    currency CHAR(3) CHARACTER SET ascii NOT NULL,
    amount BIGINT UNSIGNED NOT NULL,
    items MEDIUMTEXT NOT NULL,
    pass_id BIGINT UNSIGNED,
    created_at_ms BIGINT NOT NULL,
    expires_at_ms BIGINT NOT NULL,
    name MEDIUMTEXT,
    email MEDIUMTEXT,
    address MEDIUMTEXT,
    metadata MEDIUMTEXT,
    paid_address MEDIUMTEXT,
    stored_at_ms BIGINT NOT NULL,
    -- What has happened since. The last step has columns of a fixed size, so that paying or expiring an order changes
    -- its row in place: a row that grows splits its page, which doubles the cost.
    last_step ENUM ('none', 'order.paid', 'order.extended', 'order.cancelled', 'order.expired', 'order.refunded')
        CHARACTER SET ascii NOT NULL DEFAULT 'none',
    last_step_at_ms BIGINT NOT NULL DEFAULT 0,
    -- The steps before it, as `<event type>@<ms>` with spaces between them.
    history MEDIUMTEXT,
    PRIMARY KEY (sale_id, id),
    UNIQUE KEY by_key (sale_id, buyer, idempotency_key),
    -- Every index ends with the primary key anyway, but MySQL sorts all matches for a page unless that is spelt out.
    KEY by_status (sale_id, status, expires_at_ms, id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

-- A view, so that storing an order is one row.
CREATE OR REPLACE SQL SECURITY INVOKER VIEW order_items AS
SELECT o.sale_id, o.id AS order_id, line.item_id, line.name, line.quantity, line.price, o.status
FROM orders AS o, JSON_TABLE(o.items, '$[*]' COLUMNS (
    item_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin PATH '$.item',
    name VARCHAR(255) CHARACTER SET utf8mb4 PATH '$.name',
    quantity BIGINT PATH '$.quantity',
    price BIGINT PATH '$.price'
)) AS line;

CREATE TABLE IF NOT EXISTS payments (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    reference VARBINARY(255) NOT NULL,
    order_id BINARY(16) NOT NULL,
    amount BIGINT UNSIGNED NOT NULL,
    currency CHAR(3) CHARACTER SET ascii NOT NULL,
    subtotal BIGINT UNSIGNED,
    outcome ENUM ('applied', 'refund_due', 'refunded') NOT NULL,
    reason ENUM ('late', 'already_paid', 'wrong_amount'),
    received_at_ms BIGINT NOT NULL,
    PRIMARY KEY (sale_id, reference),
    KEY by_outcome (sale_id, outcome, reference),
    KEY by_order (sale_id, order_id)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS adjustments (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    idempotency_key VARBINARY(255) NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (sale_id, idempotency_key)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;

-- A row is a run of `size` events of one type that ends at `sequence`. For order events `subjects` holds each
-- order's id (16 bytes) and deadline (8 bytes); for any other it is the one event's data as JSON.
CREATE TABLE IF NOT EXISTS events (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    sequence BIGINT UNSIGNED NOT NULL,
    size SMALLINT UNSIGNED NOT NULL,
    type VARCHAR(32) CHARACTER SET ascii NOT NULL,
    at_ms BIGINT NOT NULL,
    subjects LONGBLOB NOT NULL,
    PRIMARY KEY (sale_id, sequence)
) ENGINE = InnoDB;

-- What Redis has to apply, in order. Rows are removed some time after it has.
CREATE TABLE IF NOT EXISTS changes (
    sale_id VARCHAR(64) CHARACTER SET ascii COLLATE ascii_bin NOT NULL,
    number BIGINT UNSIGNED NOT NULL,
    body LONGBLOB NOT NULL,
    PRIMARY KEY (sale_id, number)
) ENGINE = InnoDB;
