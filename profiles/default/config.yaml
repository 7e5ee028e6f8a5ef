# Lets a bare `snakemake results/fig4.pdf` work.
cores: all
software-deployment-method: [conda]
# After a kill, the same command goes on. The workflow holds a lock of its own that ends with the process.
rerun-incomplete: true
nolock: true
scheduler: greedy
