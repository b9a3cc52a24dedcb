-- A sample shop that keeps itself busy: an event places, pays and cancels orders every second.
SET NAMES utf8mb4;
CREATE DATABASE shop CHARACTER SET utf8mb4;
USE shop;

CREATE TABLE products (
  id INT PRIMARY KEY,
  name VARCHAR(40) NOT NULL,
  price DECIMAL(8,2) NOT NULL,
  sold INT NOT NULL DEFAULT 0);
CREATE TABLE orders (
  id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY,
  product_id INT NOT NULL,
  quantity INT NOT NULL,
  total DECIMAL(10,2) NOT NULL,
  status ENUM('new', 'paid', 'shipped') NOT NULL DEFAULT 'new',
  placed_at DATETIME(3) NOT NULL);

INSERT INTO products (id, name, price) VALUES
  (1, 'Rye flour', 3.20), (2, 'Spelt flour', 4.10), (3, 'Müsli', 5.75), (4, 'Millstone', 480.00), (5, 'Oat flakes', 2.49);

DELIMITER //
CREATE PROCEDURE trade(turns INT)
BEGIN
  DECLARE product, amount, placed BIGINT;
  WHILE turns > 0 DO
    SET product = 1 + FLOOR(RAND() * 5), amount = 1 + FLOOR(RAND() * 4), turns = turns - 1;
    START TRANSACTION;
    INSERT INTO orders (product_id, quantity, total, placed_at) SELECT id, amount, amount * price, NOW(3) FROM products WHERE id = product;
    SET placed = LAST_INSERT_ID();
    UPDATE products SET sold = sold + amount WHERE id = product;
    UPDATE orders SET status = 'paid' WHERE id = placed - 10;
    UPDATE orders SET status = 'shipped' WHERE id = placed - 40;
    DELETE FROM orders WHERE id = placed - 5 AND id % 7 = 0;
    COMMIT;
  END WHILE;
END//
DELIMITER ;

CALL trade(200);
CREATE EVENT opening_hours ON SCHEDULE EVERY 1 SECOND DO CALL trade(20);
