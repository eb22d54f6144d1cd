from .analysis.classify import classify as classify
from .analysis.result import Analysis as Analysis
from .analysis.run import analyze as analyze
from .cases.open_review import open_review as open_review
from .errors import InputError as InputError
from .geometry import Region as Region
from .learning.interpolation import interpolate as interpolate
from .slides import open_slide as open_slide

__version__: str
