import '../../samples/exactly-once/orders.spec.js';
