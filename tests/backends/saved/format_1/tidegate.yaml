name: saved

pipes:
  orders:
    source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t}
    transform:
      - map: {to: $.data.value.order}
    retry: backoff
    to:
      - sink: lake
      - sink: columns
      - sink: packed
      - function: arn:aws:lambda:us-east-1:123456789012:function:notify
        when: {data: {n: [2, 30]}}
        format: raw

  hooks:
    source: {type: http}
    dedupe: {key: $.data.body.n}
    transform:
      - map: {to: $.data.body}
    to: [{sink: lake}]

sinks:
  lake:
    path: "lake/{yyyy}/{MM}/{dd}/{HH}/"
    time: $.data.at
    content: $.data
    columns: {amount: "decimal(18,2)"}
    compression: gzip
    roll: {window: 60m}
  columns:
    path: "columns/{yyyy}/{MM}/{dd}/{HH}/"
    content: $.data
    format: parquet
    roll: {window: 60m}
  packed:
    path: "packed/{yyyy}/{MM}/{dd}/"
    content: $.data
    compression: zstd
    roll: {window: 60m}

workflows:
  hourly:
    schedule: "0 * * * *"
    start: 2026-01-01 01:00
    end: 2026-01-01 02:00
    after: [{sink: lake}]
    on_late: rerun
    nodes:
      total: {sql: "select count(*) as orders, sum(amount) as amount from lake"}

  fetch:
    schedule: "10 0 * * *"
    nodes:
      pick: {branch: [{when: {input: {idle: [true]}}, then: [idle]}, {then: [pull]}]}
      pull: {lambda: "arn:aws:lambda:us-east-1:123456789012:function:pull"}
      idle: {virtual: true}
      load: {virtual: true, after: [pull]}

  report:
    schedule: "20 0 * * *"
    after: [{workflow: fetch}]
    nodes:
      send: {virtual: true}

  delayed:
    schedule: "30 0 * * *"
    nodes:
      later: {virtual: true, delay: 2h}

  held:
    schedule: "40 0 * * *"
    nodes:
      go: {virtual: true}

  history:
    schedule: "0 12 * * *"
    params: {day: "$[yyyy-mm-dd]"}
    nodes:
      arrive: {wait_for: {object: "incoming/${day}"}}
      store: {sql: "select '${day}' as seen", write: "history/day=${day}/", after: [arrive]}
