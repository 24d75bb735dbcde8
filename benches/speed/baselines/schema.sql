-- The MySQL baselines. Each transaction is one stored procedure, so it costs a single round trip and holds no
-- lock across the network. All procedures take the same arguments: a serial number, a buyer and a key.

CREATE TABLE items (id INT PRIMARY KEY, available BIGINT NOT NULL, paid BIGINT NOT NULL, sequence BIGINT NOT NULL);
CREATE TABLE units (item INT, id BIGINT, PRIMARY KEY (item, id));
CREATE TABLE orders (
    id BIGINT PRIMARY KEY,
    buyer VARBINARY(255) NOT NULL,
    idempotency_key VARBINARY(255) NOT NULL,
    unit BIGINT NOT NULL,
    paid BOOL NOT NULL DEFAULT FALSE,
    UNIQUE (buyer, idempotency_key)
);
CREATE TABLE payments (reference VARBINARY(255) PRIMARY KEY, order_id BIGINT NOT NULL, amount BIGINT NOT NULL);
CREATE TABLE events (sequence BIGINT PRIMARY KEY, order_id BIGINT NOT NULL);
CREATE TABLE commits (id BIGINT PRIMARY KEY);
INSERT INTO items VALUES (1, 1000000000, 0, 0);

-- A row for each unit. Starting after the session's last unit saves walking over deleted rows that await the purge.
CREATE PROCEDURE skip_locked(n BIGINT, who VARBINARY(255), token VARBINARY(255))
BEGIN
    DECLARE taken BIGINT;
    DECLARE last_taken BIGINT DEFAULT COALESCE(@last_taken, -1);
    START TRANSACTION;
    SELECT id INTO taken FROM units WHERE item = 1 AND id > last_taken ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED;
    DELETE FROM units WHERE item = 1 AND id = taken;
    INSERT INTO orders (id, buyer, idempotency_key, unit) VALUES (n, who, token, taken);
    COMMIT;
    SET @last_taken = taken;
END;

-- The textbook flow's consumer. The hot row is locked last, and so for the shortest time.
CREATE PROCEDURE store_order(n BIGINT, who VARBINARY(255), token VARBINARY(255))
BEGIN
    START TRANSACTION;
    INSERT INTO orders (id, buyer, idempotency_key, unit) VALUES (n, who, token, n);
    UPDATE items SET available = available - 1 WHERE id = 1 AND available > 0;
    IF ROW_COUNT() = 1 THEN COMMIT; ELSE ROLLBACK; END IF;
END;

-- A payment notice that does what Doorbuster's does: it counts the paid unit and takes a gap-free event number.
CREATE PROCEDURE pay(n BIGINT, who VARBINARY(255), token VARBINARY(255))
BEGIN
    START TRANSACTION;
    INSERT INTO payments VALUES (token, n, 12900);
    UPDATE orders SET paid = TRUE WHERE id = n AND NOT paid;
    UPDATE items SET paid = paid + 1, sequence = LAST_INSERT_ID(sequence + 1) WHERE id = 1;
    INSERT INTO events VALUES (LAST_INSERT_ID(), n);
    COMMIT;
END;

-- A payment notice that keeps no count and no feed, so that no row is shared and commits can be grouped.
CREATE PROCEDURE pay_unordered(n BIGINT, who VARBINARY(255), token VARBINARY(255))
BEGIN
    START TRANSACTION;
    INSERT INTO payments VALUES (token, n, 12900);
    UPDATE orders SET paid = TRUE WHERE id = n AND NOT paid;
    COMMIT;
END;

CREATE PROCEDURE commit_one_row(n BIGINT, who VARBINARY(255), token VARBINARY(255))
    INSERT INTO commits VALUES (n);
