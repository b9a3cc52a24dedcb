function shape(text) {
  var row = JSON.parse(text);
  row.twice = 2 * row.n;
  return JSON.stringify(row);
}
