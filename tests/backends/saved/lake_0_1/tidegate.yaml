name: saved

pipes:
  drift:
    source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t}
    to: [{sink: drift}]
  cases:
    source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t}
    to: [{sink: cases}]
  wide:
    source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t}
    to: [{sink: wide}]
  crowded:
    source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t}
    to: [{sink: crowded}]
  declared:
    source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t}
    to: [{sink: declared}]
  narrowed:
    source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t}
    to: [{sink: narrowed}]
  settled:
    source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t}
    to: [{sink: settled}]
  pending:
    source: {type: kafka, brokers: ["b1.example.com:9092"], topic: t}
    to: [{sink: pending}]

sinks:
  drift:
    path: "drift/{yyyy}/{MM}/{dd}/{HH}/"
    content: $.data.value
    format: parquet
  cases:
    path: "cases/{yyyy}/{MM}/{dd}/{HH}/"
    content: $.data.value
    format: parquet
  wide:
    path: "wide/{yyyy}/{MM}/{dd}/{HH}/"
    content: $.data.value
    format: parquet
  crowded:
    path: "crowded/"
    content: $.data.value
    format: parquet
  declared:
    path: "declared/{yyyy}/{MM}/{dd}/{HH}/"
    content: $.data.value
    format: parquet
    columns:
      amount: decimal(18,2)
      at: timestamp
      raw: json
      place: struct(city varchar, zip integer)
  narrowed:
    path: "narrowed/{yyyy}/{MM}/{dd}/{HH}/"
    content: $.data.value
    format: parquet
    columns: {amount: bigint}
  settled:
    path: "settled/"
    content: $.data.value
    format: parquet
  pending:
    path: "pending/{yyyy}/{MM}/{dd}/{HH}/"
    content: $.data.value
    format: parquet
    compression: zstd

workflows:
  hourly:
    schedule: "0 * * * *"
    start: 2026-01-01 01:00
    end: 2026-01-01 01:00
    after: [{sink: drift}]
    nodes:
      total:
        sql: >-
          select sum(price) as price, count(*) filter (repo.name like 'sh%') as shops from drift
