function shape(text) {
  var row = JSON.parse(text);
  if (row.email == 'dropped@example.com') return;
  // This row is a dead letter until it is replayed.
  if (row.email == 'refused@example.com' && !row._metadata_error) throw new Error('not yet');
  if (row.email) {
    row.domain = row.email.split('@')[1];
    delete row.email;
  }
  if (row.domain == 'staff.example.com') row._metadata_table = 'staff';
  return JSON.stringify(row);
}
