"""What looplab needs from the compiler beyond its public names. None of it is promised to users."""

from loopc.api.arguments import bind as bind
from loopc.api.arguments import output_regions as output_regions
from loopc.api.layouts import is_native as is_native
from loopc.api.layouts import new_array as new_array
from loopc.ir.host import host as host
from loopc.ir.layout import Layout as Layout
from loopc.ir.target import as_target as as_target
from loopc.lang.snapshot import Binding as Binding
from loopc.lang.snapshot import Snapshot as Snapshot
from loopc.lang.snapshot import snapshot as snapshot
from loopc.runtime.memory import poisoned as poisoned
from loopc.runtime.memory import size_text as size_text
from loopc.runtime.quiet import timing_lock as timing_lock
from loopc.runtime.resources import checked_cores as checked_cores
from loopc.runtime.resources import default_cores as default_cores
from loopc.runtime.timing import duration_text as duration_text
