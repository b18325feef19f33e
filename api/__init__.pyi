# Re-exports in the form `from .layer.module import name as name`, which the lazy loader reads.
from .data.errors import DataWarning as DataWarning
from .data.errors import InputError as InputError
from .data.reader import read_table as read_table
from .data.transformer import Discretizer as Discretizer
from .models import papers as papers
from .models.boolean import NoisyBoolean as NoisyBoolean
from .models.builders import boolean_model as boolean_model
from .models.indicators import pick as pick
from .models.subset import Subset as Subset
from .models.subset import ThresholdSubset as ThresholdSubset
