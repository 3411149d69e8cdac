name: postgres

runtime:
  env: {DATABASE_URL: {secret: DATABASE_URL}}

workflows:
  # Each night, put yesterday's orders in PostgreSQL.
  export:
    schedule: "0 2 * * *"
    params: {day: "${yyyy-mm-dd}", rows: "500000"}
    nodes:
      # The orders are made up, so that this runs with no source. Select from your sink instead.
      orders:
        sql: |
          select
            '${day}/' || n as id,
            'Customer ' || n % 9973 as customer,
            ((n % 50000 + 1) * 0.01)::decimal(18, 2) as amount,
            '${day}'::timestamptz + to_seconds(n % 86400) as placed_at
          from range(${rows}) as numbers(n)
        expect:
          - amount > 0
          - count(*) = count(distinct id)
        write: "orders/day=${day}/"
      load:
        after: [orders]
        read: {orders: "${nodes.orders.path}"}
        python: "jobs:load"
        retry: {times: 2, interval: 5m}
