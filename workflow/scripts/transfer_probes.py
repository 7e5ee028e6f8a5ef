from neighborprobe.analysis.transfer import Transfer, tabulate_transfers
from neighborprobe.analysis.units import load_tasks
from neighborprobe.formats.receipts import receipt_files
from neighborprobe.formats.results import write_table
from neighborprobe.formats.runs import run_files
from neighborprobe.scheduling.jobs import job

with job(snakemake.log[0], snakemake.output, snakemake.params.seal):
    params, inputs = snakemake.params, snakemake.input
    tasks = load_tasks(inputs.sentences, params.telling, params.real_text)
    transfers = [Transfer(**route, tasks=tasks) for route in params.routes]
    stores = [store for receipt in inputs.stores for store in receipt_files(receipt)]
    table = tabulate_transfers(transfers, run_files(inputs.receipts), stores, params.baselines, params.undecided)
    write_table(table, snakemake.output.table)
