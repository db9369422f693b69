# Grafana's TraceQL grammar, for Node.js.
npm install --prefix "$1" --silent --ignore-scripts --no-audit --no-fund @grafana/lezer-traceql@1.0.0 @lezer/lr@1
