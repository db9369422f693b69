// Parses each argument as TraceQL, and prints where it is wrong and what attributes it names.
const { parser } = require("@grafana/lezer-traceql");

const results = process.argv.slice(2).map((query) => {
  const errorsAt = [];
  const attributes = [];
  parser.parse(query).iterate({
    enter({ type, from, to }) {
      if (type.isError) errorsAt.push(from);
      if (type.name === "AttributeField") attributes.push(query.slice(from, to));
    },
  });
  return { errorsAt, attributes };
});
console.log(JSON.stringify(results));
