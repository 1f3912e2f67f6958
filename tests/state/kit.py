import pyarrow as pa


class MemorySpool:
    def __init__(self):
        self.files, self.rows_written = {}, 0

    def write(self, rows):
        output = pa.BufferOutputStream()
        with pa.ipc.new_stream(output, rows.schema) as file:
            file.write_table(rows)
        self.files[name := f"file{len(self.files)}"] = output.getvalue()
        self.rows_written += len(rows)
        return name

    def read(self, name):
        return pa.ipc.open_stream(self.files[name]).read_all()
