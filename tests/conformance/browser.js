// Stands in for a person who approves at once: the suite's authorization servers only redirect.

await fetch(process.argv[2]);
